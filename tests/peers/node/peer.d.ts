/** The KEY=VALUE arguments. Each driver and workload gets only those that it reads. */
export interface Options {
  peer: string;
  mode: string;
  port: number;
  n: number;
  k: number;
  seconds: number;
  concurrency: number;
  local_queue: number;
  poll_ms: number;
  pool: number;
}

export type Handler = (due: number, id: string) => void | Promise<void>;

/** What the workloads need of a scheduler. Times are milliseconds since the epoch. */
export interface Peer {
  /** Multiplies the time that the warm-up predicts for a load. */
  loadMargin: number;
  add(due: number): Promise<unknown>;
  addBatch(dues: number[]): Promise<unknown>;
  /** Adds a trigger that fires once a second. Absent if the peer has no such thing. */
  every?(id: string, first: number): Promise<unknown>;
  /** Called between loading and measuring. */
  loaded(): Promise<unknown>;
  work(handler: Handler): Promise<unknown>;
  /** Whether the store has recorded the completion of all `total` jobs. */
  drained(total: number): Promise<boolean> | boolean;
  /** How many jobs are not yet due. */
  pending(): Promise<number>;
}
