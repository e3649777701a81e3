package org.pteron;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Writes settings and messages for the native library. Java 8 has no JSON of its own. */
final class Json {
    private Json() {}

    /** Takes maps, lists, arrays of objects, strings, numbers, booleans and null. */
    static String of(Object value) {
        List<String> parts = new ArrayList<>();
        if (value instanceof Map) {
            for (Map.Entry<?, ?> field : ((Map<?, ?>) value).entrySet()) {
                parts.add(of(String.valueOf(field.getKey())) + ":" + of(field.getValue()));
            }
            return joined("{", parts, "}");
        } else if (value instanceof Iterable) {
            for (Object item : (Iterable<?>) value) {
                parts.add(of(item));
            }
            return joined("[", parts, "]");
        } else if (value instanceof Object[]) {
            return of(Arrays.asList((Object[]) value));
        } else if (value instanceof CharSequence) {
            return quoted(value.toString());
        } else if (value == null || value instanceof Boolean || value instanceof Number) {
            return String.valueOf(value);
        }
        throw new IllegalArgumentException("JSON cannot hold a " + value.getClass().getName() + "; give a Map or a List");
    }

    private static String joined(String open, List<String> parts, String close) {
        StringBuilder text = new StringBuilder(open);
        for (String part : parts) {
            text.append(text.length() > 1 ? "," : "").append(part);
        }
        return text.append(close).toString();
    }

    private static String quoted(String plain) {
        StringBuilder text = new StringBuilder("\"");
        for (char c : plain.toCharArray()) {
            text.append(c < ' ' || c == '"' || c == '\\' ? String.format("\\u%04x", (int) c) : String.valueOf(c));
        }
        return text.append('"').toString();
    }
}
