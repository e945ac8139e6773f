"""Running the ``aerofield`` command in a process of its own."""
