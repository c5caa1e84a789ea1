// One clip's sound and its waveform.

const SLOW = 0.7;
const BAR = 3; // pixels from one bar of the waveform to the next

export class Player {
  #audio = new Audio();
  #before = new Audio(); // apart from the clip's, so that it does not count as heard
  #sounds = new Map(); // by address: the current clip's, and the next one's
  #address = null;
  #samples = null;
  #duration = 1;
  #spans = [];
  #until = Infinity;
  #timer = 0;

  /** `onChange` is told the time, and whether the clip is playing; `onRefusal`, that the browser allows no sound yet. */
  constructor(canvas, onChange, onRefusal) {
    this.canvas = canvas;
    this.onChange = onChange;
    this.onRefusal = onRefusal;
    this.#audio.onplaying = () => this.#tick();
    this.#audio.onpause = this.#audio.onseeked = () => this.#draw();
    this.#before.onended = () => this.play(0);
    canvas.onclick = (event) => this.play((this.#duration * event.offsetX) / canvas.clientWidth);
    new ResizeObserver(() => this.#draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#draw();
  }

  /** Resolves to whether this clip is still the one on show, once it can play. */
  async open(address, duration, nextAddress) {
    this.close();
    this.#address = address;
    this.#duration = duration;
    this.#sounds = new Map([address, nextAddress].filter(Boolean).map((each) => [each, this.#sound(each)]));
    this.#draw();
    const { blob, samples, error } = await this.#sounds.get(address);
    if (this.#address !== address) return false;
    if (error) {
      this.#sounds.delete(address);
      throw error;
    }
    this.#samples = samples;
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL(blob);
    this.#draw();
    return true;
  }

  close() {
    this.#before.pause();
    this.#audio.pause();
    this.#address = this.#samples = null;
  }

  get isReady() {
    return this.#samples !== null;
  }

  /** Whether enough of it has played for a person to judge it: half, and most of a short one. */
  get isHeard() {
    const { played } = this.#audio;
    let seconds = 0;
    for (let n = 0; n < played.length; n++) seconds += played.end(n) - played.start(n);
    return this.isReady && seconds >= Math.min(0.8 * this.#duration, Math.max(1, this.#duration / 2));
  }

  get isPlaying() {
    return !this.#audio.paused;
  }

  set slow(isSlow) {
    this.#audio.defaultPlaybackRate = this.#audio.playbackRate = isSlow ? SLOW : 1;
  }

  /** The stretches to tint, as [start, end]. */
  set doubtful(spans) {
    this.#spans = spans;
    this.#draw();
  }

  play(from, until = Infinity) {
    if (!this.isReady) return;
    this.#before.pause();
    this.#until = until;
    this.#audio.currentTime = Math.max(0, from);
    this.#audio.play().catch((error) => error.name === "NotAllowedError" && this.onRefusal()); // or a pause overtook it
  }

  /** Plays the sound at `address`, and then the clip. */
  async playAfter(address) {
    const clip = this.#address;
    const { blob, error } = await this.#sound(address);
    if (error) throw error;
    if (this.#address !== clip) return;
    this.#audio.pause();
    URL.revokeObjectURL(this.#before.src);
    this.#before.src = URL.createObjectURL(blob);
    this.#before.play().catch(() => {}); // a pause overtook it
  }

  /** Goes on from a little before where it stopped, so that no word is heard in halves. */
  toggle() {
    if (!this.#before.paused) this.#before.pause();
    else if (!this.#audio.paused) this.#audio.pause();
    else this.play(this.#audio.ended ? 0 : this.#audio.currentTime - 0.5);
  }

  #sound(address) {
    const load = async () => {
      const response = await fetch(address);
      if (!response.ok) throw new Error((await response.json()).detail);
      const blob = await response.blob();
      const decoded = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(await blob.arrayBuffer());
      return { blob, samples: decoded.getChannelData(0) };
    };
    return this.#sounds.get(address) ?? load().catch((error) => ({ error }));
  }

  #tick() {
    cancelAnimationFrame(this.#timer);
    if (this.#audio.currentTime >= this.#until) this.#audio.pause();
    if (!this.#audio.paused) this.#timer = requestAnimationFrame(() => this.#tick());
    this.#draw();
  }

  #draw() {
    const { canvas } = this;
    const [width, height, samples] = [canvas.clientWidth, canvas.clientHeight, this.#samples];
    const time = samples ? this.#audio.currentTime : 0;
    this.onChange(time, !this.#audio.paused);
    canvas.width = width * devicePixelRatio; // which also clears it
    canvas.height = height * devicePixelRatio;
    if (!samples || !width) return;
    const pen = canvas.getContext("2d");
    const [doubt, played, unplayed] = ["--doubt", "--accent", "--wave"].map((name) =>
      getComputedStyle(canvas).getPropertyValue(name),
    );
    const place = (seconds) => (width * seconds) / this.#duration;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.fillStyle = doubt;
    for (const [start, end] of this.#spans) pen.fillRect(place(start), 0, place(end - start), height);
    for (let x = 0; x < width; x += BAR) {
      const part = samples.subarray((samples.length * x) / width, (samples.length * (x + BAR)) / width);
      const peak = part.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0);
      const size = Math.max(1, height * peak ** 0.7); // lifts consonants, which are quiet
      pen.fillStyle = x < place(time) ? played : unplayed;
      pen.fillRect(x, (height - size) / 2, BAR - 1, size);
    }
    pen.fillStyle = played;
    if (time) pen.fillRect(Math.min(place(time), width - 2), 0, 2, height);
  }
}
