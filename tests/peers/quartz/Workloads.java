import static org.quartz.SimpleScheduleBuilder.simpleSchedule;

import java.util.Arrays;
import java.util.Collections;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.quartz.JobBuilder;

/** The workloads that docs/performance.md defines. */
final class Workloads {
    private static final int CALLERS = 64;
    private static final int WARM_S = 2;
    private static final int GRACE_MS = 1000;
    private static final int MOST_JOBS_IN_A_PHASE = 500_000; // RAMJobStore would fill the heap
    private static final long DAY = 86_400_000L;
    private static final double NO_DEADLINE = Double.MAX_VALUE;

    private final Peer peer;

    Workloads(Peer peer) {
        this.peer = peer;
    }

    void submit(int seconds) throws Exception {
        closedLoop(CALLERS, WARM_S);
        double[] latencies = closedLoop(1, seconds);
        Arrays.sort(latencies);
        double began = Timing.now();
        long single = Timing.rate(closedLoop(CALLERS, seconds).length, began);
        long far = (long) Timing.now() + DAY;
        began = Timing.now();
        long batched = peer.load(MOST_JOBS_IN_A_PHASE, began + seconds * 1000, i -> peer.at(far + i));
        emit("'single_per_s':%d,'batch_per_s':%d,'p50_ms':%s,'p99_ms':%s",
            single, Timing.rate(batched, began), Timing.quantile(latencies, 0.5), Timing.quantile(latencies, 0.99));
    }

    void burst(int n) throws Exception {
        long start = warmUp(n);
        peer.load(n, NO_DEADLINE, i -> peer.at(start));
        ready(start);
        drain(n);
        emit("'per_s':%d,'runs':%d", Timing.rate(n, start), Noop.runs.get());
    }

    void steady(int k, int seconds) throws Exception {
        int expected = k * seconds;
        long start = warmUp(k);
        long from = start + WARM_S * 1000;
        long to = from + seconds * 1000;
        double[] late = new double[expected];
        int[] count = {0};
        Noop.handler = due -> {
            double lateness = Timing.now() - due;
            if (due < from || due >= to) return;
            synchronized (late) {
                late[count[0]++] = lateness;
            }
        };
        peer.load(k, NO_DEADLINE, i -> peer.at(start + i * 1000 / k).withSchedule(
            simpleSchedule().withIntervalInSeconds(1).repeatForever().withMisfireHandlingInstructionIgnoreMisfires()));
        ready(start);
        Thread.sleep(to - (long) Timing.now());
        Timing.until(() -> {
            synchronized (late) {
                return count[0] >= expected || Timing.now() > to + GRACE_MS;
            }
        });
        double[] sorted;
        synchronized (late) {
            sorted = Arrays.copyOf(late, count[0]);
        }
        Arrays.sort(sorted);
        emit("'k':%d,'p50_ms':%s,'p99_ms':%s,'max_ms':%s,'delivered':%s,'recurring':true",
            k, Timing.quantile(sorted, 0.5), Timing.quantile(sorted, 0.99), Timing.quantile(sorted, 1),
            sorted.length / (double) expected);
    }

    /** The backlog is one trigger with n overdue firings: with n triggers, every run would rewrite all of them. */
    void serial(int n) throws Exception {
        AtomicInteger active = new AtomicInteger();
        AtomicInteger most = new AtomicInteger();
        AtomicReference<Double> start = new AtomicReference<>();
        Noop.handler = due -> {
            start.compareAndSet(null, Timing.now());
            most.accumulateAndGet(active.incrementAndGet(), Math::max);
            Thread.yield(); // lets an overlapping run show itself
            active.decrementAndGet();
        };
        var backlog = simpleSchedule()
            .withIntervalInMilliseconds(1).withRepeatCount(n - 1).withMisfireHandlingInstructionIgnoreMisfires();
        peer.scheduler.scheduleJob(
            JobBuilder.newJob(Noop.Serial.class).build(), peer.at((long) Timing.now() - n).withSchedule(backlog).build());
        drain(n);
        emit("'per_s':%d,'max_concurrent':%d", Timing.rate(n, start.get()), most.get());
    }

    void hold(int n, int seconds) throws Exception {
        double began = Timing.now();
        long loaded = peer.load(n, began + seconds * 1000, i -> peer.at((long) began + 365 * DAY + i));
        double took = (Timing.now() - began) / 1000;
        System.gc();
        long heap = Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
        emit("'loaded':%d,'load_s':%.2f,'live_heap_mb':%d", loaded, took, heap >> 20);
    }

    /** The second half of hold: after the restart, run one new job, then count what survived. */
    void probe() throws Exception {
        peer.add((long) Timing.now());
        Timing.until(() -> Noop.runs.get() > 0);
        emit("");
        Thread.sleep(500); // until that job's own trigger is gone
        emit("'survived':%d", peer.pending());
    }

    /** Submits from each caller in a closed loop. Returns the latencies. */
    private double[] closedLoop(int callers, double seconds) throws Exception {
        double end = Timing.now() + seconds * 1000;
        double[] latencies = new double[MOST_JOBS_IN_A_PHASE];
        AtomicInteger count = new AtomicInteger();
        Callable<Void> caller = () -> {
            for (double t = Timing.now(); t < end && count.get() < latencies.length - callers; t = Timing.now()) {
                peer.add((long) t + DAY);
                latencies[count.getAndIncrement()] = Timing.now() - t;
            }
            return null;
        };
        ExecutorService threads = Executors.newFixedThreadPool(callers);
        for (Future<Void> done : threads.invokeAll(Collections.nCopies(callers, caller))) done.get();
        threads.shutdown();
        return Arrays.copyOf(latencies, count.get());
    }

    /** Warms up with jobs that run at once. Returns a start time that leaves room to load n more. */
    private long warmUp(int n) throws Exception {
        int count = peer.inMemory ? 50 * Peer.BATCH : Peer.BATCH;
        peer.scheduler.standby();
        double began = Timing.now();
        peer.load(count, NO_DEADLINE, i -> peer.at((long) began));
        double msPerJob = (Timing.now() - began) / count;
        peer.scheduler.start();
        drain(count);
        Noop.runs.set(0);
        return (long) (Timing.now() + 1000 + n * msPerJob * 1.2);
    }

    private void ready(long start) throws Exception {
        peer.loaded();
        if (Timing.now() > start) throw new IllegalStateException("loading ran past the start time");
    }

    private void drain(long total) throws Exception {
        Timing.until(() -> Noop.runs.get() >= total && peer.pending() == 0);
    }

    private static void emit(String fields, Object... values) {
        System.out.println("{" + String.format(Locale.ROOT, fields, values).replace('\'', '"') + "}");
    }
}
