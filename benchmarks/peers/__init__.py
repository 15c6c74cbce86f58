"""The peers. Each has a virtual environment of its own, pinned by the .txt file of its name."""
