description: What `speech-da adapt` adds when a Hugging Face model trains its own weights, and is likely to forget.
adapt:
  blend: 0.5 # the second half of the change adds little gain, and nearly all of the harm to other speech
