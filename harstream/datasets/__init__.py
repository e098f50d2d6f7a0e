"""Users' recordings and labels: finding them, making lessons of them, and scoring on them."""
