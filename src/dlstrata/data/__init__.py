"""Plain data and pure decisions: nothing here touches the network or the engine."""
