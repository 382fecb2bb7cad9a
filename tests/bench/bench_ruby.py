"""How whole and how well named the stacks of a real Ruby server are, with and without YJIT."""

from harness import Recorder, rubies

SECONDS = 20

if __name__ == "__main__":
    for name, flags in (("interpreted", ()), ("YJIT", rubies.SYSTEM_YJIT)):
        with rubies.Puma(*flags) as server, Recorder("-F", 997, "--children", "-p", server.pid) as recording:
            server.load(SECONDS)
        stacks = recording.stacks()
        whole, named = rubies.judge(stacks)
        print(f"Sinatra under Puma, {name}: {stacks.total():,} samples, {whole:.2%} whole, "
              f"{named:.3%} of Ruby's frames named")
