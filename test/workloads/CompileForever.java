import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.spi.ToolProvider;

/** Has one JVM compile the JDK's own sources without end, a package at a time, as a build server would. */
public class CompileForever {
    public static void main(String[] args) throws Exception {
        Path root = Path.of(args[0]);
        List<Path> packages = new ArrayList<>(Files.walk(root).filter(Files::isDirectory).sorted().toList());
        Collections.shuffle(packages, new Random(1));
        ToolProvider javac = ToolProvider.findFirst("javac").orElseThrow();
        java.io.PrintWriter nowhere = new java.io.PrintWriter(Writer.nullWriter());
        String classes = Files.createTempDirectory(root, "classes").toString();
        for (int turn = 0; ; turn++) {
            Path folder = packages.get(turn % packages.size());
            if (root.relativize(folder).getNameCount() < 2) continue;
            Path module = root.relativize(folder).getName(0);
            List<String> words = new ArrayList<>(List.of("--patch-module", module + "=" + root.resolve(module)));
            words.addAll(List.of("-implicit:none", "-Xprefer:newer", "-Xlint", "-d", classes));
            try (var files = Files.list(folder)) {
                files.map(Path::toString).filter(name -> name.endsWith(".java")).forEach(words::add);
            }
            javac.run(nowhere, nowhere, words.toArray(String[]::new));
        }
    }
}
