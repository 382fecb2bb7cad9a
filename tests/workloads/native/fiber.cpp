// fiber MILLISECONDS: spends its time in a fiber of Boost.Context.
#include <boost/context/fiber.hpp>

#include "capture/truth.h"

extern "C" FRAME void burn(long milliseconds)
{
    spin(milliseconds * MS);
}

int main(int, char **argv)
{
    boost::context::fiber([argv](boost::context::fiber &&creator) {
        burn(strtol(argv[1], nullptr, 10));
        return std::move(creator);
    }).resume();
}
