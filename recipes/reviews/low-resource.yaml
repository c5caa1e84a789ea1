extends: reviews/amazon
description: For `compare`. The paper's figure 4, with fewer source labels, on four of its 16 pairs.
data:
  source: [books, kitchen]
  target: [dvd, electronics]
compare:
  methods: [no-adapt, msda, ladder, dann, dauto]
  label_fractions: [0.2, 0.5, 0.8, 1]
