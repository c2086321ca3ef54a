import java.io.BufferedReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.Optional;
import org.apache.spark.api.java.function.Function3;
import org.apache.spark.streaming.Duration;
import org.apache.spark.streaming.State;
import org.apache.spark.streaming.StateSpec;
import org.apache.spark.streaming.api.java.JavaMapWithStateDStream;
import org.apache.spark.streaming.api.java.JavaStreamingContext;
import org.apache.spark.util.ManualClock;
import scala.Tuple2;

/** The twin of job.py on Spark's mapWithState, which PySpark does not offer. */
public final class BigState {
  // Static, because Spark serializes output functions when it checkpoints.
  private static final List<Long> ends = new ArrayList<>();
  private static final CompletableFuture<String> digest = new CompletableFuture<>();
  private static ManualClock clock;

  public static void main(String[] args) throws Exception {
    int workers = Integer.parseInt(args[2]);
    int keys = Integer.parseInt(args[3]);
    int warmUpBatches = Integer.parseInt(args[4]);
    int timedBatches = Integer.parseInt(args[5]);
    long intervalMs = Long.parseLong(args[6]);
    int batches = warmUpBatches + timedBatches;

    JavaSparkContext sc = new JavaSparkContext(new SparkConf());
    JavaStreamingContext ssc = new JavaStreamingContext(sc, new Duration(intervalMs));
    ssc.checkpoint(args[1]);
    Function3<String, Optional<Long>, State<Long>, Tuple2<String, Long>> add =
        (key, value, state) -> {
          long total = (state.exists() ? state.get() : 0L) + value.get();
          state.update(total);
          return new Tuple2<>(key, total);
        };
    JavaMapWithStateDStream<String, Long, Long, Tuple2<String, Long>> totals =
        ssc.queueStream(readBatches(sc, Path.of(args[0]), batches, workers))
            .flatMap(line -> Arrays.asList(line.split(" ")).iterator())
            .mapToPair(key -> new Tuple2<>(key, 1L))
            .mapWithState(StateSpec.function(add).initialState(initialState(sc, keys, workers)));
    totals.foreachRDD(
        rdd -> {
          if (ends.size() + 1 < batches) {
            clock.advance(intervalMs);
          }
          rdd.count();
          ends.add(System.nanoTime());
        });
    totals
        .stateSnapshots()
        .foreachRDD(
            rdd -> {
              if (ends.size() == batches) {
                digest.complete(rdd.count() + ", " + rdd.map(BigState::crc).fold(0L, Long::sum));
              }
            });
    clock = (ManualClock) ssc.ssc().scheduler().clock();
    ssc.start();
    clock.advance(intervalMs);
    while (!digest.isDone()) {
      ssc.awaitTerminationOrTimeout(500);
    }
    ssc.stop(true, false);

    double seconds = (ends.get(batches - 1) - ends.get(warmUpBatches - 1)) / 1e9;
    System.out.println("RESULT {\"seconds\": " + seconds + ", \"digest\": [" + digest.get() + "]}");
  }

  private static Queue<JavaRDD<String>> readBatches(
      JavaSparkContext sc, Path input, int batches, int workers) throws Exception {
    Queue<JavaRDD<String>> queue = new LinkedList<>();
    try (BufferedReader reader = Files.newBufferedReader(input)) {
      while (queue.size() < batches) {
        List<String> lines = new ArrayList<>();
        while (lines.size() < workers) {
          lines.add(reader.readLine());
        }
        queue.add(sc.parallelize(lines, workers));
      }
    }
    return queue;
  }

  private static JavaPairRDD<String, Long> initialState(
      JavaSparkContext sc, int keys, int workers) {
    return sc.parallelize(IntStream.range(0, workers).boxed().toList(), workers)
        .flatMap(first -> IntStream.iterate(first, n -> n < keys, n -> n + workers).iterator())
        .mapToPair(number -> new Tuple2<>("k" + number, (long) number));
  }

  private static long crc(Tuple2<String, Long> row) {
    CRC32 crc = new CRC32();
    crc.update((row._1() + " " + row._2()).getBytes(StandardCharsets.UTF_8));
    return crc.getValue();
  }
}
