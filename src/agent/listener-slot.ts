export interface Listener {
  close(): void | Promise<void>;
}

/** Holds a server that the settings may turn on, turn off or move. */
export class ListenerSlot {
  private current?: { key: string; start: (key: string) => Promise<Listener>; listener: Listener };

  /**
   * Runs the server that `key` stands for, or none. The old one closes first, since the two may share a port;
   * if the new one then cannot start, the old one returns.
   */
  async set(key: string | undefined, start: (key: string) => Promise<Listener>): Promise<void> {
    const old = this.current;
    if (key === old?.key) return;
    await this.close();
    try {
      if (key !== undefined) this.current = { key, start, listener: await start(key) };
    } catch (error) {
      if (old) this.current = { ...old, listener: await old.start(old.key) };
      throw error;
    }
  }

  async close(): Promise<void> {
    await this.current?.listener.close();
    this.current = undefined;
  }
}
