package org.pteron;

import java.util.LinkedHashMap;
import java.util.Map;

/** One turn of a conversation. */
public final class Message {
    final Map<String, Object> fields = new LinkedHashMap<>();

    /** A turn of any role that the model's template knows. */
    public Message(String role, String content) {
        with("role", role).with("content", content);
    }

    public static Message system(String content) {
        return new Message("system", content);
    }

    public static Message user(String content) {
        return new Message("user", content);
    }

    public static Message assistant(String content) {
        return new Message("assistant", content);
    }

    public static Message tool(String content) {
        return new Message("tool", content);
    }

    /** Sets another field, such as {@code tool_calls}, to maps, lists and plain values. It returns this turn. */
    public Message with(String field, Object value) {
        fields.put(field, value);
        return this;
    }
}
