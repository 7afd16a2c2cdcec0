"""What kind of series each one is: its class, seasons and change points."""
