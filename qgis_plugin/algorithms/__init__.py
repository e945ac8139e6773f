"""The Processing algorithms: one for each ``aerofield`` command that the plugin runs."""
