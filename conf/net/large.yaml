hidden: [512, 128]
