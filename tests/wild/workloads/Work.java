// The JIT with exceptions from faults, a stack overflow, collections with threads, native libraries and a child.
import java.io.*;
import java.util.*;
import java.util.stream.*;
import java.util.zip.*;

public class Work {
    static int endless(int depth) {
        return endless(depth + 1) + 1;
    }

    static int faults() {
        int sum = 0;
        for (int i = 0; i < 30000; i++) {
            try {
                sum += (i % 1000 == 0 ? null : "text").length() + 100 / (i % 777);
            } catch (NullPointerException | ArithmeticException error) {
                sum++;
            }
        }
        try {
            return endless(0);
        } catch (StackOverflowError error) {
            return sum;
        }
    }

    static long garbage(int seed) {
        var map = new TreeMap<Integer, String>();
        new Random(seed).ints(10000, 0, 2000).forEach(key -> map.put(key, "x".repeat(key % 300) + StrictMath.log(key)));
        System.gc();
        return map.hashCode();
    }

    static String inflate() throws IOException {
        var bytes = new ByteArrayOutputStream();
        try (var out = new DeflaterOutputStream(bytes)) {
            out.write("some text ".repeat(3000).getBytes());
        }
        byte[] damaged = bytes.toByteArray();
        damaged[damaged.length - 1]++;
        try {
            return "" + new InflaterInputStream(new ByteArrayInputStream(damaged)).readAllBytes().length;
        } catch (ZipException error) {
            return error.getMessage();
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (var in = new BufferedReader(new InputStreamReader(System.in)); in.readLine() != null;) {
            System.out.println(faults() + " " + IntStream.range(0, 3).parallel().mapToLong(Work::garbage).sum());
            System.out.println(inflate() + " " + new ProcessBuilder("sh", "-c", "exit 7").start().waitFor() + "\ndone");
        }
        System.exit(3);
    }
}
