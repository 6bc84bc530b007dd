"""Getting tasks into a study: drawing screens, freezing task files, and fitting a suite to the base."""
