"""What every method shares: the lesson's examples, their augmentation, pseudo-labels, and the gate."""
