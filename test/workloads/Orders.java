import java.util.*;
import java.util.regex.*;
import java.util.stream.*;

// Parses, groups and formats made-up orders until it is killed: streams, regular expressions and garbage.
public class Orders {
  static final Pattern LINE = Pattern.compile("(\\w+):(\\d+)");
  static volatile Object sink;

  static Map.Entry<String, Long> parse(String line) {
    Matcher match = LINE.matcher(line);
    match.matches();
    return Map.entry(match.group(1), Long.parseLong(match.group(2)));
  }

  static String report(Random random) {
    return random.ints(2000, 0, 100000)
        .mapToObj(number -> String.format("item%d:%d", number % 300, number))
        .map(Orders::parse)
        .collect(Collectors.groupingBy(Map.Entry::getKey, TreeMap::new, Collectors.summingLong(Map.Entry::getValue)))
        .toString();
  }

  public static void main(String[] args) {
    System.out.println("ready");
    for (Random random = new Random(1); ; ) sink = report(random);
  }
}
