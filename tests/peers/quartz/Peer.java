import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Date;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;
import java.util.function.LongFunction;
import org.quartz.JobBuilder;
import org.quartz.JobDetail;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.TriggerBuilder;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.impl.matchers.GroupMatcher;

/** A tuned Quartz scheduler, in memory or on PostgreSQL, and the fastest ways to submit to it. */
final class Peer {
    static final int BATCH = 1000;
    private static final String SCHEMA = "/org/quartz/impl/jdbcjobstore/tables_postgres.sql";
    private static final JobDetail SHARED = JobBuilder.newJob(Noop.class).withIdentity("noop").storeDurably().build();

    final Scheduler scheduler;
    final boolean inMemory;
    private final String url;
    private final AtomicLong ids;

    Peer(Map<String, String> options) throws Exception {
        boolean restarted = options.get("mode").equals("probe");
        ids = new AtomicLong(restarted ? Long.MAX_VALUE / 2 : 0); // clear of the stored names
        inMemory = options.get("peer").equals("quartz-ram");
        url = "jdbc:postgresql://127.0.0.1:" + options.get("port") + "/postgres?user=bench";
        if (!inMemory && !restarted) createTables();
        scheduler = new StdSchedulerFactory(tuning(options)).getScheduler();
        scheduler.addJob(SHARED, true);
        scheduler.start();
    }

    private Properties tuning(Map<String, String> options) {
        Properties properties = new Properties();
        BiConsumer<String, String> set = (key, value) -> properties.put("org.quartz." + key, value);
        set.accept("threadPool.threadCount", options.get("threads"));
        set.accept("scheduler.batchTriggerAcquisitionMaxCount", options.get("threads"));
        set.accept("jobStore.misfireThreshold", "600000"); // run late firings, never skip them
        if (inMemory) return properties;
        set.accept("jobStore.class", "org.quartz.impl.jdbcjobstore.JobStoreTX");
        set.accept("jobStore.driverDelegateClass", "org.quartz.impl.jdbcjobstore.PostgreSQLDelegate");
        set.accept("jobStore.acquireTriggersWithinLock", "true"); // required for batches
        set.accept("jobStore.lockOnInsert", "false"); // lets submitters share a commit
        set.accept("jobStore.useProperties", "true");
        set.accept("jobStore.dataSource", "db");
        set.accept("dataSource.db.provider", "hikaricp");
        set.accept("dataSource.db.driver", "org.postgresql.Driver");
        set.accept("dataSource.db.URL", url);
        set.accept("dataSource.db.maxConnections", options.get("pool"));
        return properties;
    }

    /** Quartz's own schema, with its 20 secondary indexes replaced by the two that the workloads read. */
    private void createTables() throws Exception {
        try (var schema = Scheduler.class.getResourceAsStream(SCHEMA)) {
            sql(new String(schema.readAllBytes(), StandardCharsets.UTF_8).replaceAll("CREATE INDEX[^;]*;|COMMIT;", ""));
        }
        sql("create index on qrtz_triggers (trigger_state, next_fire_time, priority desc);"
            + "create index on qrtz_triggers (job_name, job_group);"
            // The tables start empty, and the acquisition query has no LIMIT: keep the planner on the indexes.
            + "alter role bench set enable_seqscan = off; alter role bench set enable_sort = off");
    }

    private void sql(String text) throws SQLException {
        try (Connection connection = DriverManager.getConnection(url)) {
            connection.createStatement().execute(text);
        }
    }

    /** Called between loading and measuring. Does what autovacuum would, a minute later. */
    void loaded() throws SQLException {
        if (!inMemory) sql("analyze qrtz_triggers, qrtz_simple_triggers");
    }

    int pending() throws SchedulerException {
        return scheduler.getTriggerKeys(GroupMatcher.anyTriggerGroup()).size();
    }

    TriggerBuilder<Trigger> at(long due) {
        return TriggerBuilder.newTrigger().withIdentity("t" + ids.incrementAndGet()).startAt(new Date(due));
    }

    /** A shared job saves PostgreSQL a row per trigger. RAMJobStore scans a job's triggers, so there each has its own. */
    private JobDetail job() {
        return inMemory ? JobBuilder.newJob(Noop.class).withIdentity("j" + ids.incrementAndGet()).build() : SHARED;
    }

    void add(long due) throws SchedulerException {
        if (inMemory) scheduler.scheduleJob(job(), at(due).build());
        else scheduler.scheduleJob(at(due).forJob(SHARED).build());
    }

    /** Submits up to n triggers in batches, from one caller, since scheduleJobs holds the store's lock. */
    long load(long n, double deadline, LongFunction<TriggerBuilder<?>> trigger) throws SchedulerException {
        long next = 0;
        while (next < n && Timing.now() < deadline) {
            Map<JobDetail, Set<Trigger>> batch = new HashMap<>();
            for (long end = Math.min(n, next + BATCH); next < end; next++) {
                batch.computeIfAbsent(job(), job -> new HashSet<>()).add(trigger.apply(next).build());
            }
            scheduler.scheduleJobs(new HashMap<>(batch), true);
        }
        return next;
    }
}
