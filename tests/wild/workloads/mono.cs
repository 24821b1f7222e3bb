// Exceptions from faults and through the runtime, collections that stop threads, new code, and a native callback.
using System;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.InteropServices;
using System.Threading;

static class Work {
    delegate int Comparer(ref int a, ref int b);
    [DllImport("libc")] static extern void qsort(int[] items, IntPtr count, IntPtr size, Comparer compare);

    public static int Fail(int kind, string nothing) {
        return kind == 0 ? nothing.Length : kind == 1 ? 1 / (kind - 1) : int.Parse("x");
    }

    static string Exceptions() {
        return string.Join(" ", Enumerable.Range(0, 60).Select(i => {
            try {
                return typeof(Work).GetMethod("Fail").Invoke(null, new object[] { i % 3, null }).ToString();
            } catch (TargetInvocationException error) {
                return error.InnerException.GetType().Name;
            }
        }).Distinct());
    }

    static long Garbage() {
        long total = 0;
        var threads = Enumerable.Range(0, 3).Select(n => new Thread(() => {
            var kept = new string[500];
            for (int i = 0; i < 20000; i++)
                kept[i % 500] = new string('x', i % 200) + i;
            GC.Collect();
            Interlocked.Add(ref total, kept.Sum(text => text.Length));
        })).ToList();
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
        return total;
    }

    static object Emit() {
        var method = new DynamicMethod("answer", typeof(int), null);
        method.GetILGenerator().Emit(OpCodes.Ldc_I4, 42);
        method.GetILGenerator().Emit(OpCodes.Ret);
        return method.Invoke(null, null);
    }

    static int Main() {
        while (Console.ReadLine() != null) {
            var numbers = Enumerable.Range(0, 300).Select(i => i * 7919 % 307).ToArray();
            qsort(numbers, (IntPtr)300, (IntPtr)4, (ref int a, ref int b) => a - b);
            var child = Process.Start(new ProcessStartInfo("sh", "-c \"exit 7\"") { UseShellExecute = false });
            child.WaitForExit();
            Console.WriteLine("{0} {1} {2} {3} {4}", Exceptions(), Garbage(), Emit(), numbers[150], child.ExitCode);
            Console.WriteLine("{0} {1}", Assembly.GetExecutingAssembly().GetName().Name, new StackTrace().FrameCount);
            Console.WriteLine("done");
        }
        return 3;
    }
}
