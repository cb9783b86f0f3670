import java.time.Instant;
import java.util.concurrent.Callable;

/** The clock, in milliseconds since the epoch, and the figures made from it. */
final class Timing {
    private Timing() {}

    static double now() {
        Instant t = Instant.now();
        return t.getEpochSecond() * 1e3 + t.getNano() / 1e6;
    }

    static long rate(long count, double since) {
        return Math.round(count * 1000 / (now() - since));
    }

    static Double quantile(double[] sorted, double q) {
        if (sorted.length == 0) return null;
        return Math.round(sorted[(int) Math.ceil(q * sorted.length) - 1] * 1000) / 1000.0;
    }

    static void until(Callable<Boolean> done) throws Exception {
        while (!done.call()) Thread.sleep(1);
    }
}
