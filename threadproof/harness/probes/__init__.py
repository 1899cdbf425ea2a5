"""Ways to watch and disturb a server's storage from outside the server."""
