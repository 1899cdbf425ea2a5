"""Load scenarios on Locust."""
