// Copied from opgen. Do not edit.
// Loads and stores. Outside a tensor, an element reads as zero and is never written.
#pragma once
#include "loops.cuh"

namespace opgen {

// An axis is up to RANK subaxes, each with a stride of its own in every tensor.
struct Axis {
    i64 size, extents[RANK];

    Axis() = default;
    OPGEN_INLINE Axis(Thread &thread) : size(thread.word()) {
        OPGEN_UNROLL
        for (int n = 0; n < RANK; n++) extents[n] = thread.word();
    }
    OPGEN_INLINE i64 offset(i64 at, const i64 (&strides)[RANK]) const {
        i64 total = 0;
        OPGEN_UNROLL
        for (int n = RANK - 1; n > 0; n--) {
            i64 rest = at < extents[n] ? 0 : u64(at) / u64(extents[n]);
            total += (at - rest * extents[n]) * strides[n];
            at = rest;
        }
        return total + at * strides[0];
    }
};

template <class T> struct Pack {
    T items[PACK];
    OPGEN_INLINE T &operator[](int item) { return items[item]; }
};

// Where the elements lie. Without an address, each reads as `fill`.
template <int AXES> struct Layout {
    Thread &thread;
    i64 address, fill, origin;
    Axis axes[AXES + !AXES];
    i64 strides[AXES + !AXES][RANK];

    template <class... A> OPGEN_INLINE Layout(Thread &t, const A &...own) : thread(t), axes{own...} {
        address = t.word(), fill = t.word(), origin = t.word();
        origin += t.part * t.word();
        OPGEN_UNROLL
        for (int n = 0; n < AXES * RANK; n++) strides[n / RANK][n % RANK] = t.word();
    }

    struct Place {
        i64 offset;
        bool is_inside = true, is_run = false;  // a run is a whole pack, side by side in memory
    };
    OPGEN_INLINE void move(Place &place, int n, const Position &p) const {
        place.offset += axes[n].offset(p.at, strides[n]);
    }
    OPGEN_INLINE void move(Place &place, int n, i64 at) const {
        bool is_inside = u64(at) < u64(axes[n].size);
        place.is_inside &= is_inside;
        if (RANK == 1 || is_inside) move(place, n, Position{is_inside ? at : 0});
    }
    OPGEN_INLINE void move(Place &place, int n, const Packs &pack) const {
        i64 row = axes[n].extents[RANK - 1];
        move(place, n, pack[0]);
        place.is_run = strides[n][RANK - 1] == 1 && pack.has(PACK - 1) &&
                       (RANK == 1 || i64(u64(pack.at) % u64(row)) + PACK <= row);
    }
    template <class... S> OPGEN_INLINE Place place_of(const S &...subscripts) const {
        static_assert(sizeof...(S) == AXES);
        Place place{origin};
        [[maybe_unused]] int n = 0;
        (move(place, n++, subscripts), ...);
        return place;
    }
};

OPGEN_INLINE Position item_of(const Packs &pack, int item) { return pack[item]; }
OPGEN_INLINE Position item_of(const Position &other, int) { return other; }
OPGEN_INLINE i64 item_of(i64 other, int) { return other; }

template <class F, int AXES> struct Tensor : Layout<AXES> {
    using Value = typename F::Value;
    using Stored = typename F::Stored;
    static constexpr int BYTES = sizeof(Stored) * PACK, WIDEST = BYTES < 16 ? BYTES : 16;
    struct alignas(WIDEST) Run {
        Stored items[PACK];
    };

    template <class... A>
    OPGEN_INLINE Tensor(Thread &thread, const A &...axes) : Layout<AXES>(thread, axes...) {}

    OPGEN_INLINE Stored *data() const { return reinterpret_cast<Stored *>(this->address); }

    template <class... S> OPGEN_INLINE Value operator()(const S &...subscripts) const {
        auto place = this->place_of(subscripts...);
        if (!(place.is_inside && this->thread.active)) return 0;
        return this->address ? Value(data()[place.offset]) : from_word<Value>(this->fill);
    }

    template <class... S> OPGEN_INLINE void store(Value value, const S &...subscripts) const {
        auto place = this->place_of(subscripts...);
        if (place.is_inside && this->address && this->thread.stores())
            data()[place.offset] = Stored(value);
    }

    template <class... S> OPGEN_INLINE Run *run_at(const S &...subscripts) const {
        auto place = this->place_of(subscripts...);
        Stored *first = data() + place.offset;
        bool fits = place.is_run && place.is_inside && this->address && u64(first) % WIDEST == 0;
        return fits ? reinterpret_cast<Run *>(first) : nullptr;
    }

    template <class... S>
    OPGEN_INLINE Pack<Value> load_pack(const Packs &pack, const S &...subscripts) const {
        Pack<Value> values;
        if (const Run *place = run_at(subscripts...)) {
            Run run = load_wide(place);
            OPGEN_UNROLL
            for (int n = 0; n < PACK; n++) values[n] = Value(run.items[n]);
        } else {
            OPGEN_UNROLL
            for (int n = 0; n < PACK; n++)
                values[n] = pack.has(n) ? (*this)(item_of(subscripts, n)...) : 0;
        }
        return values;
    }

    template <class... S>
    OPGEN_INLINE void store_pack(Pack<Value> values, const Packs &pack, const S &...subscripts) const {
        if (Run *place = run_at(subscripts...)) {
            Run run;
            OPGEN_UNROLL
            for (int n = 0; n < PACK; n++) run.items[n] = Stored(values[n]);
            if (this->thread.stores()) store_wide(place, run);
        } else {
            OPGEN_UNROLL
            for (int n = 0; n < PACK; n++)
                if (pack.has(n)) store(values[n], item_of(subscripts, n)...);
        }
    }

    // As 32-bit words, since the compiler would move narrow items one by one.
    struct alignas(WIDEST) Words {
        unsigned at[BYTES / 4];
    };
    static OPGEN_INLINE Run load_wide(const Run *place) {
        return bit_cast<Run>(*reinterpret_cast<const Words *>(place));
    }
    static OPGEN_INLINE void store_wide(Run *place, Run run) {
        *reinterpret_cast<Words *>(place) = bit_cast<Words>(run);
    }
};

}  // namespace opgen
