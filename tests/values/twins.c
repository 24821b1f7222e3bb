/* Compiled twice, it gives two pairs of functions with the same code and different types. */
#ifdef FIRST
#define HOLD hold_whole
#define NOTE note_whole
struct item {
    int n;
};
const void *volatile seen;
#else
#define HOLD hold_real
#define NOTE note_real
struct item {
    float n;
};
extern const void *volatile seen;
/* As if the rest were in another source file. */
#line 100
#endif

void note_real(struct item *item);

__attribute__((noinline)) void HOLD(struct item *item)
{
    seen = item;
}

static __attribute__((noinline)) void note(struct item *item)
{
    seen = item;
    seen = item;
}

void NOTE(struct item *item)
{
    note(item);
}

#ifdef FIRST
int main(void)
{
    static struct item item;
    note_real(&item);
    return 0;
}
#endif
