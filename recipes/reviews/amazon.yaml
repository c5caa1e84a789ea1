extends: digits/binary
description: For `compare`. The paper's table 3, on the Amazon reviews, or on your own table of texts.
task: texts
examples:
  tasks: []
classifier:
  hidden_sizes: 500
