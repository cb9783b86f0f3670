import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongConsumer;
import org.quartz.DisallowConcurrentExecution;
import org.quartz.Job;
import org.quartz.JobExecutionContext;

/** The job. Its state is static because Quartz makes a new instance for each run. */
public class Noop implements Job {
    static final AtomicLong runs = new AtomicLong();
    static volatile LongConsumer handler = due -> {};

    @Override
    public void execute(JobExecutionContext context) {
        handler.accept(context.getScheduledFireTime().getTime());
        runs.incrementAndGet();
    }

    @DisallowConcurrentExecution
    public static class Serial extends Noop {}
}
