// Runs the method that its argument names, over and over, until it is killed.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Shop;

public class Cart {
  [MethodImpl(NoInlining)] public static int Burn(int rounds) {
    int sum = 0;
    for (int index = 0; index < rounds; index++) sum = (sum * 31 + index) & 0xffff;
    return sum;
  }

  // These are too short to keep a frame pointer.
  [MethodImpl(NoInlining)] static int Sixty(int rounds) => Burn(6 * rounds) + 1;
  [MethodImpl(NoInlining)] static int Thirty(int rounds) => Burn(3 * rounds) + 1;
  [MethodImpl(NoInlining)] static int Ten(int rounds) => Burn(rounds) + 1;
  [MethodImpl(NoInlining)] public int Total(int rounds) => Sixty(rounds) ^ Thirty(rounds) ^ Ten(rounds);
}

class Shelf<T> {
  [MethodImpl(NoInlining)] public async Task<int> Restock(T item) {
    await Task.Yield();
    [MethodImpl(NoInlining)] int Count() => Cart.Burn(100000) + item.GetHashCode();
    return Enumerable.Range(0, 3).Sum([MethodImpl(NoInlining)] (number) => Count() & number);
  }
}

static class Program {
  [MethodImpl(NoInlining)] static int Shares() => new Cart().Total(10000 + (made = (made * 31 + 7) % 20011)) + 1;
  [MethodImpl(NoInlining)] static int Generated() => new Shelf<string>().Restock("a").Result + new Shelf<int>().Restock(1).Result;

  // Short calls, so that many samples fall in prologues, epilogues, stubs and handlers.
  [MethodImpl(NoInlining)] static int Library() {
    var prices = Enumerable.Range(0, 50).ToDictionary(number => $"item {number}", number => new List<double> { number });
    var text = JsonSerializer.Serialize(prices.OrderBy(pair => pair.Key).ToList());
    try {
      return int.Parse(text);
    } catch (FormatException) {
      return Regex.Matches(text, @"item \d+").Count;
    }
  }

  [MethodImpl(NoInlining)] static void Enter(object gate) { lock (gate) Cart.Burn(1); }

  [MethodImpl(NoInlining)] static int Waits() {
    using var socket = new Socket(SocketType.Dgram, ProtocolType.Udp);
    socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
    lock (socket) {
      new Thread(() => Enter(socket)).Start();
      return socket.Poll(300000, SelectMode.SelectRead) ? 1 : 0;
    }
  }

  // Each method is called only by the lane that its number gives, so a wrong name shows.
  [MethodImpl(NoInlining)] static int Lane0(Func<int> made) => made() + 1;
  [MethodImpl(NoInlining)] static int Lane1(Func<int> made) => made() + 1;
  [MethodImpl(NoInlining)] static int Lane2(Func<int> made) => made() + 1;
  static int made;

  static void Fill(ILGenerator code) {
    code.Emit(OpCodes.Ldc_I4, 10000000);
    code.Emit(OpCodes.Call, typeof(Cart).GetMethod("Burn"));
    code.Emit(OpCodes.Not);
    code.Emit(OpCodes.Ret);
  }

  [MethodImpl(NoInlining)] static Func<int> Make(int number) {
    if (number % 2 == 0) {
      var alone = new DynamicMethod($"outer_{number}", typeof(int), null);
      Fill(alone.GetILGenerator());
      return alone.CreateDelegate<Func<int>>();
    }
    var assembly = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Made"), AssemblyBuilderAccess.RunAndCollect);
    var type = assembly.DefineDynamicModule("Made").DefineType($"made_{number}");
    Fill(type.DefineMethod($"inner_{number}", MethodAttributes.Public | MethodAttributes.Static, typeof(int), null).GetILGenerator());
    return type.CreateType().GetMethod($"inner_{number}").CreateDelegate<Func<int>>();
  }

  [MethodImpl(NoInlining)] static int Churn() {
    GC.Collect();
    GC.WaitForPendingFinalizers();
    var code = Make(++made);
    return (made % 3 == 0 ? Lane0(code) : made % 3 == 1 ? Lane1(code) : Lane2(code)) + 1;
  }

  static void Main(string[] words) {
    Func<int> way = words[0] switch { "shares" => Shares, "generated" => Generated, "library" => Library, "waits" => Waits, _ => Churn };
    way();
    Console.WriteLine("ready");
    while (true) way();
  }
}
