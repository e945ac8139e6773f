"""What the fields hold, and how labels are painted into them."""
