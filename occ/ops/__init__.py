"""What each operator means, as typed functions on the graph builder."""
