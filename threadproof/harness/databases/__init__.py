"""Database servers for a target: the user's own, a container, or conda-forge's binaries."""
