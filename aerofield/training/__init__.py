"""Training a model: prepare the data, fit the network, calibrate its scores."""
