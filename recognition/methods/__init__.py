"""The two papers' detector and readers, behind the engine's interfaces. docs/papers.md maps them to the papers."""
