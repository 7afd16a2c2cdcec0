"""What a history shows, as seen from any origin: levels, seasons, and the lift of drivers and events."""
