"""Result formats, statistics, the regression gate and rendering."""
