"""Learned torch modules. `network` joins one to the features' graph; serving never imports any of them."""
