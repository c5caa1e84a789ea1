"""Fast building blocks that compute exactly what their stock counterparts do."""
