import java.util.HashMap;
import java.util.Map;

/** Puts Quartz through one workload. The harness starts it with KEY=VALUE arguments. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) {
        try {
            Map<String, String> options = new HashMap<>();
            for (String argument : arguments) {
                String[] pair = argument.split("=");
                options.put(pair[0], pair[1]);
            }
            run(options);
            System.in.read(); // stay up, to be measured, until the harness is done
        } catch (Exception e) {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }

    private static void run(Map<String, String> options) throws Exception {
        Workloads workloads = new Workloads(new Peer(options));
        switch (options.get("mode")) {
            case "submit" -> workloads.submit(number(options, "seconds"));
            case "burst" -> workloads.burst(number(options, "n"));
            case "steady" -> workloads.steady(number(options, "k"), number(options, "seconds"));
            case "serial" -> workloads.serial(number(options, "n"));
            case "hold" -> workloads.hold(number(options, "n"), number(options, "seconds"));
            case "probe" -> workloads.probe();
            default -> throw new IllegalArgumentException("no such workload: " + options.get("mode"));
        }
    }

    private static int number(Map<String, String> options, String key) {
        return Integer.parseInt(options.get(key));
    }
}
