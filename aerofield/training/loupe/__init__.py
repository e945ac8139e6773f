"""Training the loupe, the second-stage refiner."""
