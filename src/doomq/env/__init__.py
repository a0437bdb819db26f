"""One environment: scenario, engine, observations, actions and rewards. It alone imports vizdoom."""
