hidden: [128, 128]
