// BullMQ on Redis.
const { Queue, Worker } = require("bullmq");

/** @type {(options: import("./peer").Options) => Promise<import("./peer").Peer>} */
module.exports = async (options) => {
  const connection = { host: "127.0.0.1", port: options.port };
  const queue = new Queue("bench", { connection, defaultJobOptions: { removeOnComplete: true } });
  const serial = options.mode === "serial";
  if (serial) await queue.setGlobalConcurrency(1);
  /** @param {number} due */
  const at = (due, timestamp = Date.now()) => ({ timestamp, delay: Math.max(0, due - timestamp) });
  /**
   * A scheduler's jobs are named repeat:<scheduler>:<due time>.
   * @param {import("bullmq").Job} job
   */
  const dueTime = (job) =>
    job.repeatJobKey ? Number(job.id?.split(":")[2]) : job.timestamp + (job.opts.delay ?? 0);
  let completed = 0;
  return {
    loadMargin: 1.2,
    add: (due) => queue.add("noop", {}, at(due)),
    addBatch: (dues) =>
      queue.addBulk(dues.map((due) => ({ name: "noop", data: {}, opts: at(due) }))),
    every: (id, first) =>
      queue.upsertJobScheduler(id, { every: 1000, startDate: first, offset: first % 1000 }),
    loaded: async () => {},
    async work(handler) {
      const worker = new Worker("bench", async (job) => handler(dueTime(job), String(job.id)), {
        connection,
        concurrency: serial ? 1 : options.concurrency,
      });
      worker.on("completed", () => completed++); // emitted once Redis has acknowledged
      worker.on("error", console.error);
    },
    drained: (total) => completed >= total,
    pending: () => queue.getDelayedCount(),
  };
};
