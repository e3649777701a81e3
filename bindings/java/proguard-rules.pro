# The native library finds these by name.
-keep class org.pteron.NativeModule { native <methods>; }
-keep class org.pteron.NativeTask { native <methods>; }
-keep class org.pteron.PteronException { <init>(java.lang.String, java.lang.String); }
-keep enum org.pteron.PteronException$Kind { *; }
