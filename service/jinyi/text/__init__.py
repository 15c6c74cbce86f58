"""From raw text to a graph's inputs. Training calls this same code, so the two cannot drift."""
