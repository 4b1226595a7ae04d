conv: auto
