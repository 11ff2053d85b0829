"""A closed-loop controller for each kind of goal. Each takes its phase from the state, and only caches its plan."""
