// graphile-worker on PostgreSQL.
// Its cron has a resolution of one minute, so there is no every(): steady pre-loads one-shots.
const { Logger, makeWorkerUtils, run } = require("graphile-worker");
const { Pool } = require("pg");

/** @type {(options: import("./peer").Options) => Promise<import("./peer").Peer>} */
module.exports = async (options) => {
  const serial = options.mode === "serial";
  // Serial: one connection besides the listener's, so that a fetch never overtakes the previous
  // completion, finds the named queue locked and sleeps.
  const max = serial ? 2 : options.pool;
  const pgPool = new Pool({
    host: "127.0.0.1",
    port: options.port,
    user: "bench",
    database: "postgres",
    max,
  });
  pgPool.on("error", console.error).on("connect", (client) => client.on("error", console.error));
  const logger = new Logger(() => (level, message) => level === "error" && console.error(message));
  const utils = await makeWorkerUtils({ pgPool, logger });
  await utils.migrate();
  const jobs = "graphile_worker._private_jobs";
  /** @param {string} sql */
  const first = async (sql) => (await pgPool.query(sql)).rows[0];
  const queueName = serial ? "serial" : undefined;
  const worker = serial
    ? { concurrentJobs: 1, pollInterval: 1 }
    : {
        concurrentJobs: options.concurrency,
        pollInterval: options.poll_ms,
        localQueue: { size: options.local_queue },
        completeJobBatchDelay: 0,
        failJobBatchDelay: 0,
      };
  return {
    loadMargin: 1.5,
    add: (due) => utils.addJob("noop", {}, { runAt: new Date(due) }),
    addBatch: (dues) =>
      utils.addJobs(
        dues.map((due) => ({ identifier: "noop", payload: {}, runAt: new Date(due), queueName })),
      ),
    loaded: () => pgPool.query(`analyze ${jobs}`), // as autovacuum would, a minute later
    work: (handler) =>
      run({
        pgPool,
        logger,
        noHandleSignals: true,
        crontab: "",
        preset: { worker },
        taskList: { noop: (_, { job }) => handler(job.run_at.getTime(), job.id) },
      }),
    drained: async () => !(await first(`select from ${jobs} limit 1`)),
    pending: async () =>
      Number((await first(`select count(*) from ${jobs} where run_at > now()`)).count),
  };
};
