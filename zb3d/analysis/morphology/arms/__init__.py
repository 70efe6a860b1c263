"""The number, pitch angle and winding direction of spiral arms."""
