description: What `speech-da adapt` adds for dann or dauto on a Hugging Face model, with no labels of any kind.
optimizer:
  learning_rate: 2e-5 # nothing holds the target's transcripts in place
