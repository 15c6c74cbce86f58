"""Early exits: in the CPU graph, a pair leaves the batch once its score is settled."""
