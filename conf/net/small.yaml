hidden: [32, 32]
